"""Starts a web app in a sandbox that has no network, and prints a URL at which this machine's browser can open it.

usage: python preview.py

The preview lasts until stdin ends.
"""

import sys

import cofferdam

# A language model would write these.
PAGE = """<!doctype html>
<title>Preview</title>
<h1>Primes</h1>
<p id="primes">Loading</p>
<script>fetch("/primes").then(answer => answer.json()).then(list => primes.textContent = list.join(", "))</script>
"""
SERVER = """
const page = require("fs").readFileSync("index.html");
const numbers = Array.from({length: 20}, (_, index) => index + 2);
const primes = numbers.filter(n => numbers.every(divisor => divisor >= n || n % divisor));
require("http").createServer((request, response) => {
    const isData = request.url === "/primes";
    response.setHeader("Content-Type", isData ? "application/json" : "text/html");
    response.end(isData ? JSON.stringify(primes) : page);
}).listen(3000, "localhost", () => console.log("listening"));
"""

with cofferdam.Runner() as runner, runner.sandbox() as box:
    box.write_file("index.html", PAGE)
    box.write_file("server.js", SERVER)
    server = box.spawn("node server.js")
    if server.read(timeout=60) is None:
        sys.exit(server.wait().stderr)
    with box.forward(3000) as forward:
        print(f"http://127.0.0.1:{forward.port}/", flush=True)
        sys.stdin.read()
