// Adds a table, two columns and an index. The volatile default of `token` rewrites `orders`.

export async function up(knex) {
  await knex.schema.createTable("invoices", (table) => {
    table.increments();
    table.integer("order_id").references("orders.id");
  });
  await knex.schema.alterTable("orders", (table) => {
    table.text("status").notNullable().defaultTo("new");
    table.uuid("token").defaultTo(knex.fn.uuid());
    table.index("status", "orders_by_status");
  });
}

export async function down(knex) {
  await knex.schema.alterTable("orders", (table) => {
    table.dropIndex("status", "orders_by_status");
    table.dropColumns("token", "status");
  });
  await knex.schema.dropTable("invoices");
}
