// The schema that test_migration_tools.py creates, with the change that SCHEMA_CHANGE names:
// initial (no change), add_invoices, drop_unused, add_required_column, drop_note or drop_orders.

import {
  foreignKey,
  index,
  integer,
  pgTable,
  pgView,
  serial,
  text,
  uuid,
} from "drizzle-orm/pg-core";

const change = process.env.SCHEMA_CHANGE;

function makeCascade(name, column, target) {
  return foreignKey({ name, columns: [column], foreignColumns: [target] }).onDelete("cascade");
}

export const tenants = pgTable("tenants", { id: integer().primaryKey() });

export const users = pgTable(
  "users",
  { id: integer().primaryKey(), tenant: integer() },
  (table) => [makeCascade("users_tenant_fkey", table.tenant, tenants.id)],
);

export const products = pgTable("products", { id: integer().primaryKey(), price: integer() });

const orderColumns = {
  id: integer().primaryKey(),
  user: integer(),
  product: integer(),
  price: integer(),
  ...(change !== "drop_note" && { note: text() }),
  ...(change !== "drop_unused" && { unused: text() }),
  ...(change === "add_required_column" && { currency: text().notNull() }),
  ...(change === "add_invoices" && {
    status: text().notNull().default("new"),
    token: uuid().defaultRandom(),
  }),
};

// drizzle-kit ignores an export that is not a table or a view.
export const orders =
  change !== "drop_orders" &&
  pgTable("orders", orderColumns, (table) => [
    makeCascade("orders_user_fkey", table.user, users.id),
    index("orders_user_idx").on(table.user),
    index("orders_product_idx").on(table.product),
    ...(change !== "drop_unused" ? [index("orders_by_price").on(table.price)] : []),
    ...(change === "add_invoices" ? [index("orders_by_status").on(table.status)] : []),
  ]);

export const invoices =
  change === "add_invoices" &&
  pgTable("invoices", {
    id: serial().primaryKey(),
    order_id: integer().references(() => orders.id),
  });

export const drafts = change !== "drop_unused" && pgTable("drafts", { id: integer() });

export const userIds =
  change !== "drop_unused" &&
  pgView("user_ids").as((builder) => builder.select({ id: users.id }).from(users));
