// Usage: node mcp_bench.js PLAN, where PLAN is the JSON that integration/bench/mcp_servers.py makes.
//
// Measures one MCP server through the official client, and prints the figures as JSON.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { loadClient } from "./mcp_connect.js";

const plan = JSON.parse(process.argv[2]);
const connect = await loadClient("2025");

const started = performance.now();
const { client, transport, call } = await connect(plan.server);

// `expected` is in the last row, so a server cannot gain by failing or by stopping short.
async function query(sql, expected, further = {}) {
  const reply = await call(plan.tool, { sql, ...further });
  const text = reply.content.map((block) => block.text).join("");
  assert.ok(!reply.isError && text.includes(expected), text.slice(0, 500));
  return text;
}

const selectOne = () => query("select 1", "1");
const selectRows = (count, further) =>
  query(`select * from item where id <= ${count} order by id`, `item ${count}.`, further);

// The first third of the time warms up both sides.
async function medianMs(work, pauseMs = 0) {
  const times = [];
  const end = performance.now() + plan.seconds * 1000;
  do {
    if (pauseMs) await sleep(pauseMs);
    const before = performance.now();
    await work();
    times.push(performance.now() - before);
  } while (performance.now() < end);
  const warm = times.slice(times.length / 3).sort((a, b) => a - b);
  return warm[warm.length >> 1];
}

const processFolder = `/proc/${plan.pid ?? transport.pid}`;

function memoryMb(field) {
  const status = readFileSync(`${processFolder}/status`, "utf8");
  return status.match(`${field}:\\s*(\\d+)`)[1] / 1024;
}

const cpuMs = () =>
  readdirSync(`${processFolder}/task`)
    .map((thread) => parseInt(readFileSync(`${processFolder}/task/${thread}/schedstat`, "utf8")))
    .reduce((sum, nanoseconds) => sum + nanoseconds / 1e6, 0);

async function measureRows() {
  const before = cpuMs();
  let calls = 0;
  const rows = await medianMs(() => {
    ++calls;
    return selectRows(1000, plan.large_page);
  });
  return { rows, rows_cpu: (cpuMs() - before) / calls };
}

const measureRest = async () => ({
  idle_memory: memoryMb("VmRSS"),
  select_1: await medianMs(selectOne),
  select_1_paused: await medianMs(selectOne, 10),
  ...(await measureRows()),
  ping: await medianMs(() => client.ping()),
  peak_memory: memoryMb("VmHWM"),
  text: Buffer.byteLength(await selectRows(100)),
  tools: Buffer.byteLength(JSON.stringify(await client.listTools())),
});

await selectOne();
const figures = { start: performance.now() - started, ...(plan.seconds && (await measureRest())) };
await client.close();
console.log(JSON.stringify(figures));
