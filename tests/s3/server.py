"""Moto's S3 server on loopback, behind a layer that checks the access key and makes chosen requests fail or wait."""

import io
import json
import logging
import os
import re
import sys
import threading
import time

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

CODES = {400: "IncompleteBody", 403: "AccessDenied", 500: "InternalError", 503: "SlowDown"}
backend, lock = create_backend_app("s3"), threading.Lock()
faults, requests = [], []


def error(status, code=None, message="Injected."):
    body = f"<Error><Code>{code or CODES[status]}</Code><Message>{message}</Message></Error>"
    return Response(body, status, content_type="application/xml")


def fault_for(line):
    with lock:
        for fault in faults:
            if fault["times"] and re.search(fault["request"], line):
                fault["skip"] -= 1
                if fault["skip"] < 0:
                    fault["times"] -= 1
                    return fault
    return {"delay": 0, "status": None, "carried_out": True}


@Request.application
def serve(request):
    body = request.get_data()  # raises if the client died halfway: S3 stores no part of such an object
    if request.path == "/_faults":
        faults[:] = json.loads(body)
        return Response()
    if request.path == "/_requests":
        with lock:
            seen, requests[:] = list(requests), []
        return Response(json.dumps(seen))
    if f"Credential={sys.argv[1]}/" not in request.headers.get("Authorization", ""):
        return error(403, "InvalidAccessKeyId", "The AWS Access Key Id you provided does not exist in our records.")
    line = f"{request.method} {request.full_path.rstrip('?')}"
    fault = fault_for(line)
    time.sleep(fault["delay"])
    if fault["carried_out"] or not fault["status"]:
        with lock:  # as on S3, a reader never sees half of a write
            response = Response.from_app(backend, {**request.environ, "wsgi.input": io.BytesIO(body)}, buffered=True)
            requests.append((line, len(response.get_data())))
    return error(fault["status"]) if fault["status"] else response


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    server = make_server("127.0.0.1", 0, serve, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.port, flush=True)
    sys.stdin.read()  # it ends with the process that started it
    os._exit(0)
