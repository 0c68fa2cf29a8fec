// Usage: node mcp.js 2025|2026 (URL TOKEN | COMMAND...), with DATABASE_URL leading to the server.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import pg from "pg";

import { loadClient } from "./mcp_connect.js";

const [era, ...server] = process.argv.slice(2);
const { client, call } = await (await loadClient(era))(server);
const database = new pg.Client(process.env.DATABASE_URL);
await database.connect();

async function untilSleepers(count) {
  const sql = "select from pg_stat_activity where wait_event = 'PgSleep'";
  for (let tries = 0; (await database.query(sql)).rowCount !== count; ++tries) {
    assert.ok(tries < 1000, `${count} backends should sleep`);
    await sleep(20);
  }
}

assert.equal(client.getServerVersion().name, "pgtether");
assert.equal((await client.listTools()).tools.length, 6);

const first = await call("run_sql", { sql: "select generate_series(1, $1::int)", params: [101] });
assert.deepEqual(JSON.parse(first.content[0].text), first.structuredContent);
assert.equal(first.structuredContent.result.is_complete, false);
const [next] = first.structuredContent.detailHandles;
assert.deepEqual((await call(next.tool, next.arguments)).structuredContent.result.rows, [[101]]);

const failed = await call("run_sql", { sql: "selct 1" });
assert.equal(failed.isError, true);
assert.equal(failed.structuredContent.errors[0].code, "syntax_error");

const stop = new AbortController();
let slow;
await new Promise((onprogress) => {
  slow = call("run_sql", { sql: "select pg_sleep(100)" }, { signal: stop.signal, onprogress });
});
await untilSleepers(1);
stop.abort();
await assert.rejects(slow);
await untilSleepers(0);

assert.equal((await call("doctor", {})).structuredContent.ok, true);
await client.close();
await database.end();
console.log("all steps passed");
