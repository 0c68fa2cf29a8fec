// Usage: node knex_migrate.js up|down MIGRATION

import { fileURLToPath } from "node:url";

import knex from "knex";

const [direction, migration] = process.argv.slice(2);
const directory = fileURLToPath(new URL("knex_migrations", import.meta.url));
const db = knex({ client: "pg", connection: process.env.DATABASE_URL, migrations: { directory } });

try {
  await db.migrate[direction]({ name: `${migration}.js` });
} finally {
  await db.destroy();
}
