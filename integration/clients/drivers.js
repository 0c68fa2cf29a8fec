// Both proxies have max_rows of 20. The one at DATABASE_URL has access level schema.
// The table `item` has 100 rows.

import assert from "node:assert/strict";
import test from "node:test";

import knex from "knex";
import pg from "pg";
import postgres from "postgres";
import { DataTypes, Sequelize } from "sequelize";

const { DATABASE_URL, READ_ONLY_URL } = process.env;
const trip = { code: "54000", message: /max_rows/ };
const updateAll = "update item set name = 'changed' returning id";

test("node-postgres", async (t) => {
  const reader = new pg.Client(READ_ONLY_URL);
  const pool = new pg.Pool({ connectionString: DATABASE_URL });
  t.after(() => Promise.all([reader.end(), pool.end()]));
  await reader.connect();
  const named = { name: "first", text: "select name from item where id <= $1 order by id" };

  await assert.rejects(reader.query("table item"), trip);
  await assert.rejects(reader.query(named, [21]), trip);
  await assert.rejects(reader.query("delete from item"), { code: "25006" });
  assert.deepEqual((await reader.query(named, [1])).rows, [{ name: "item 1" }]);

  await assert.rejects(pool.query(updateAll), trip);
  assert.equal((await pool.query("insert into item values ($1)", [101])).rowCount, 1);
});

test("postgres.js", async (t) => {
  // It reads every array type as it connects.
  const reader = postgres(READ_ONLY_URL, { max: 1 });
  const writer = postgres(DATABASE_URL, { max: 1 });
  t.after(() => Promise.all([reader.end(), writer.end()]));
  const backend = async () => (await reader`select pg_backend_pid() as pid`)[0].pid;
  const first = (count) => reader`select id from item limit ${count}`;
  const pid = await backend();

  const pipelined = await Promise.allSettled([first(20), first(21), first(2)]);
  assert.deepEqual(
    pipelined.map(({ value, reason }) => value?.length ?? reason.code),
    [20, "54000", 2],
  );
  await assert.rejects(
    first(100).cursor(8, () => {}),
    trip,
  );
  assert.deepEqual((await reader`select ${[1, 2]}::int[] as a`)[0].a, [1, 2]);
  assert.equal(await backend(), pid);

  await assert.rejects(
    writer.begin((sql) => [sql`insert into item values (102)`, sql.unsafe(updateAll)]),
    trip,
  );
  assert.equal((await writer`insert into item ${writer({ id: 102 })}`).count, 1);
});

test("knex", async (t) => {
  const migration = {
    up: (db) =>
      db.schema.createTable("box", (table) => {
        table.increments();
        table.integer("item").references("item.id").index();
        table.enu("size", ["small"], { useNative: true, enumName: "size" });
      }),
    down: (db) => db.schema.dropTable("box"),
  };
  const migrationSource = {
    getMigrations: async () => ["box"],
    getMigrationName: (name) => name,
    getMigration: async () => migration,
  };
  const db = knex({ client: "pg", connection: DATABASE_URL, migrations: { migrationSource } });
  t.after(() => db.destroy());

  await db.migrate.latest();
  assert.deepEqual(await db("box").insert({ item: 1 }).returning("id"), [{ id: 1 }]);
  await assert.rejects(db("item").select(), trip);
  assert.deepEqual(Object.keys(await db("box").columnInfo()).sort(), ["id", "item", "size"]);
  await db.migrate.rollback();
  assert.equal(await db.schema.hasTable("box"), false);
});

test("Sequelize", async (t) => {
  const db = new Sequelize(DATABASE_URL, { logging: false });
  t.after(() => db.close());
  const Tag = db.define("tag", {
    label: { type: DataTypes.STRING, unique: true },
    colour: DataTypes.ENUM("red", "green"),
  });
  const Item = db.define("item", { name: DataTypes.TEXT }, { tableName: "item", timestamps: false });

  await Tag.sync({ force: true });
  await Tag.sync({ alter: true });
  const created = async () => (await Tag.findOrCreate({ where: { label: "new" } }))[1];
  assert.deepEqual([await created(), await created()], [true, false]);
  await assert.rejects(Item.findAll(), (error) => error.parent.code === trip.code);
  assert.equal((await Item.findByPk(1)).name, "item 1");
  assert.ok((await db.getQueryInterface().showAllTables()).length > 30);
});
