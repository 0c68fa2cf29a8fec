// Drops a view, an index, an empty table and a column that holds only nulls.

export async function up(knex) {
  await knex.schema.dropView("user_ids");
  await knex.schema.alterTable("orders", (table) => {
    table.dropIndex("price", "orders_by_price");
    table.dropColumn("unused");
  });
  await knex.schema.dropTable("drafts");
}

// knex rejects a migration file that does not export `down`.
export async function down() {
  throw new Error("drop_unused is irreversible");
}
