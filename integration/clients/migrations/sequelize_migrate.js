// Usage: node sequelize_migrate.js up|down MIGRATION
//
// As under sequelize-cli, a migration receives the QueryInterface and runs in autocommit.

import { DataTypes, Sequelize } from "sequelize";

const migrations = {
  add_invoices: {
    async up(queryInterface) {
      await queryInterface.createTable("invoices", {
        id: { type: DataTypes.INTEGER, primaryKey: true, autoIncrement: true },
        order_id: { type: DataTypes.INTEGER, references: { model: "orders", key: "id" } },
      });
      await queryInterface.addColumn("orders", "status", {
        type: DataTypes.TEXT,
        allowNull: false,
        defaultValue: "new",
      });
      await queryInterface.addColumn("orders", "token", {
        type: DataTypes.UUID,
        defaultValue: Sequelize.fn("gen_random_uuid"),
      });
      await queryInterface.addIndex("orders", ["status"], {
        name: "orders_by_status",
        concurrently: true,
      });
    },
    async down(queryInterface) {
      await queryInterface.removeColumn("orders", "token");
      await queryInterface.removeIndex("orders", "orders_by_status");
      await queryInterface.removeColumn("orders", "status");
      await queryInterface.dropTable("invoices");
    },
  },
  drop_unused: {
    async up(queryInterface) {
      await queryInterface.sequelize.query("drop view user_ids");
      await queryInterface.removeIndex("orders", "orders_by_price", { concurrently: true });
      await queryInterface.dropTable("drafts");
      await queryInterface.removeColumn("orders", "unused");
    },
  },
};

const [direction, migration] = process.argv.slice(2);
const db = new Sequelize(process.env.DATABASE_URL, { logging: false });

try {
  await migrations[migration][direction](db.getQueryInterface());
} finally {
  await db.close();
}
