"""A real S3 server on loopback. The `bucket` fixture gives an empty bucket on it, and sets the environment for it."""

import atexit
import functools
import json
import os
import secrets
import subprocess
import sys
import urllib.request
from pathlib import Path

KEY, SECRET = "AKIAFSDPLINTTESTS000", "wJal/never+to/be+shown0000000000000000000"


@functools.cache
def environment():
    """Starts the server. With these variables a client talks to it and to no other host."""
    command = [sys.executable, "-I", str(Path(__file__).with_name("server.py")), KEY]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(server.communicate)
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{int(server.stdout.readline())}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "2",  # so that a request that keeps failing is given up in seconds
        "no_proxy": "127.0.0.1",
    }


def filesystem():
    import s3fs

    assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
    return s3fs.S3FileSystem(use_listings_cache=False)


def new_bucket():
    name = f"bucket-{secrets.token_hex(4)}"
    filesystem().mkdir(name)
    return f"s3://{name}"


def contents(url):
    """The keys under a URL, and those of uploads that were begun and never finished."""
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    listed = filesystem().call_s3("list_objects_v2", Bucket=bucket).get("Contents", [])
    keys = [each["Key"] for each in listed] + [f"{each['Key']} (unfinished)" for each in uploads(bucket)]
    return sorted(key.removeprefix(prefix).lstrip("/") for key in keys if key.startswith(prefix))


def uploads(bucket):
    return filesystem().call_s3("list_multipart_uploads", Bucket=bucket).get("Uploads", [])


def fault(request, status=None, delay=0, times=-1, skip=0, carried_out=False):
    """For requests whose "METHOD /bucket/key?query" matches. With `carried_out`, only the answer is an error."""
    return locals()


def inject(*faults):
    """These replace the faults so far. A rank can call it too."""
    _ask("_faults", faults)


def requests():
    """Those that were carried out since the last call, each with the bytes of its answer."""
    return json.loads(_ask("_requests", None))


def _ask(page, content):
    url = f"{os.environ['AWS_ENDPOINT_URL']}/{page}"
    with urllib.request.urlopen(url, json.dumps(content).encode(), timeout=60) as answer:
        return answer.read()
