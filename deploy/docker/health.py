"""The image's health check. It is run often, so it imports nothing of Plait."""

import os
import ssl
import sys
from http.client import HTTPConnection, HTTPSConnection

# Unlike urllib, http.client ignores the proxy variables that a container may inherit.
address = f"127.0.0.1:{os.environ['PLAIT_PORT']}"
if os.environ.get("PLAIT_TLS_CERT"):
    # The certificate is for the public name, and nothing secret is sent.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    connection = HTTPSConnection(address, context=context)
else:
    connection = HTTPConnection(address)
connection.request("GET", "/v2/health/ready")
sys.exit(connection.getresponse().status != 200)
