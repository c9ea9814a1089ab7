"""Runs `fsdplint inspect` and `diff` in this process, and damages files."""

import json
import struct

from click.testing import CliRunner

from fsdplint.checkpoints.command import diff, inspect

MARK = struct.pack("<f", 1234.5)  # the programs fill one tensor with this value


def invoke(path, *options):
    return CliRunner().invoke(inspect, [str(path), *options], catch_exceptions=False)


def report(path):
    result = invoke(path, "--output-format", "json")
    assert result.exit_code != 2, result.output
    document = json.loads(result.stdout)
    assert result.exit_code == bool(document["findings"])
    return document


def findings(path):
    """Each finding's code, or its name if it has none, and its keys or file."""
    return [
        (found["code"] or found["name"], *(found["keys"] or filter(None, [found["file"]])))
        for found in report(path)["findings"]
    ]


def refusal(path):
    result = invoke(path)
    assert result.exit_code == 2, result.output
    return result.output


def invoke_diff(a, b, *options):
    return CliRunner().invoke(diff, [str(a), str(b), *options], catch_exceptions=False)


def compared(a, b, *options):
    result, text = invoke_diff(a, b, "--output-format", "json", *options), invoke_diff(a, b, *options)
    assert result.stdout, result.output
    document = json.loads(result.stdout, parse_constant=_no_json)
    assert result.exit_code == text.exit_code == ["equal", "different", "inconclusive"].index(document["verdict"])
    return document


def _no_json(constant):
    raise ValueError(f"{constant} is not JSON")


def entry(document, *keys):
    node = document["contents"]
    for key in keys:
        node = next(child for child in node["children"] if child["key"] == key)
    return node


def flip(file, offset=None, bit=0):
    """Flips one bit; by default, in the marked tensor's data."""
    data = bytearray(file.read_bytes())
    data[data.index(MARK * 2) if offset is None else offset] ^= 1 << bit
    file.write_bytes(data)
