"""Stands in for a cluster's DNS. It answers only for headless Services, with the addresses that are ready.

usage: name_server.py ADDRESS
"""

import json
import socket
import socketserver
import struct
import subprocess
import sys

TYPE_A = 1
NO_SUCH_NAME = 3


def ready_addresses(name):
    service, namespace, domain = [*name.split(".", 2), "", ""][:3]
    if domain != "svc.cluster.local":
        return []
    selector = f"kubernetes.io/service-name={service},service.kubernetes.io/headless"
    command = ["kubectl", "get", "endpointslices", "--namespace", namespace, "--selector", selector, "--output=json"]
    slices = json.loads(subprocess.check_output(command))["items"]
    endpoints = [endpoint for part in slices for endpoint in part["endpoints"] or []]
    return [endpoint["addresses"][0] for endpoint in endpoints if endpoint["conditions"]["ready"]]


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        query, server = self.request
        labels, end = [], 12
        while size := query[end]:
            labels.append(query[end + 1 : end + 1 + size].decode())
            end += 1 + size
        question = query[12 : end + 5]
        wants_addresses = struct.unpack("!H", question[-4:-2])[0] == TYPE_A
        addresses = ready_addresses(".".join(labels)) if wants_addresses else []
        flags = 0x8580 | (NO_SUCH_NAME if wants_addresses and not addresses else 0)
        # Each record points to the question's name, and may not be cached.
        records = [struct.pack("!HHHIH", 0xC00C, TYPE_A, 1, 0, 4) + socket.inet_aton(text) for text in addresses]
        header = query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        server.sendto(b"".join([header, question, *records]), self.client_address)


socketserver.ThreadingUDPServer((sys.argv[1], 53), Handler).serve_forever()
