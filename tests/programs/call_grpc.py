"""call_grpc.py ADDRESS METHOD REQUEST_AS_HEX TIMEOUT_S UID: makes one call with gRPC's own library.

It prints the status, its details and the reply as JSON. A line of input cancels the call.
"""

import json
import os
import sys
import threading

import grpc

address, method, request, timeout_s, user = sys.argv[1:]
options = ("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)
with grpc.insecure_channel(address, options) as channel:
    os.seteuid(int(user))  # only now, since the user may be unable to import our packages
    call = channel.unary_unary(method).future(bytes.fromhex(request), timeout=float(timeout_s))
    threading.Thread(target=lambda: os.read(0, 1) and call.cancel(), daemon=True).start()
    reply = call.result() if call.code() == grpc.StatusCode.OK else b""
    json.dump([call.code().name, call.details(), reply.hex()], sys.stdout)
