// Usage: node mcp_conformance.js 2025|2026 PORT TOKEN [ARGUMENT...]
//
// Runs MCP's conformance suite, which sends no token, through a relay that adds one.

import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";

const [era, port, token, ...options] = process.argv.slice(2);

const relay = http.createServer((request, response) => {
  const { method, url: path, rawHeaders } = request;
  const headers = [...rawHeaders, "Authorization", `Bearer ${token}`];
  const onward = http.request({ host: "127.0.0.1", port, method, path, headers }, (reply) => {
    reply.pipe(response.writeHead(reply.statusCode, reply.rawHeaders));
  });
  request.pipe(onward).on("error", () => response.destroy());
});
await once(relay.listen(0, "127.0.0.1"), "listening");

const suite = `${import.meta.dirname}/node_modules/conformance-${era}/dist/index.js`;
const url = `http://127.0.0.1:${relay.address().port}/mcp`;
const run = spawn(process.execPath, [suite, "server", "--url", url, ...options], {
  stdio: "inherit",
});
const [status] = await once(run, "exit");
process.exit(status ?? 1);
