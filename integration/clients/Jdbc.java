import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import org.postgresql.PGConnection;
import org.postgresql.largeobject.LargeObject;
import org.postgresql.largeobject.LargeObjectManager;

/**
 * Both proxies have max_rows of 20. The one at PGPORT has access level read-write. The table `item`
 * has 100 rows, and 400 others have 13 columns each.
 */
public class Jdbc {
  public static void main(String[] arguments) throws SQLException {
    try (Connection reader = connect("READ_ONLY_PORT");
        Connection writer = connect("PGPORT")) {
      readsMetadata(reader);
      staysReadOnly(reader);
      countsAcrossFetches(reader);
      runsBatches(writer);
      usesLargeObjects(reader, writer);
    }
    System.out.println("all passed");
  }

  static void readsMetadata(Connection reader) throws SQLException {
    DatabaseMetaData metadata = reader.getMetaData();
    expect(400 * 13, count(metadata.getColumns(null, "public", "t%", "%")));
    expect(401, count(metadata.getTables(null, "public", "%", new String[] {"TABLE"})));
    expect(true, count(metadata.getFunctions(null, null, "%")) > 1000);
    expect(true, count(metadata.getTypeInfo()) > 100);
    expect(true, count(metadata.getTablePrivileges(null, "public", "%")) > 400);
    expect(true, count(metadata.getPrimaryKeys(null, "public", null)) > 400);
    expect(1, count(metadata.getIndexInfo(null, "public", "item", false, false)));
    expect(0, count(metadata.getImportedKeys(null, "public", "item")));
  }

  static void staysReadOnly(Connection reader) throws SQLException {
    reader.setReadOnly(true);
    reader.setReadOnly(false);
    expect(true, reader.getWarnings().getMessage().contains("stays read-only"));
    expect("on", value(reader, "show transaction_read_only"));
    expectError("25006", () -> reader.createStatement().execute("delete from item"));
  }

  static void countsAcrossFetches(Connection reader) throws SQLException {
    reader.setAutoCommit(false);
    PreparedStatement first = reader.prepareStatement("select id from item limit ?");
    first.setFetchSize(8);
    first.setInt(1, 20);
    // Often enough for the driver to prepare it on the server.
    for (int round = 0; round < 7; round++) expect(20, count(first.executeQuery()));

    first.setInt(1, 21);
    ResultSet rows = first.executeQuery();
    List<Integer> seen = new ArrayList<>();
    expectError(
        "54000",
        () -> {
          while (rows.next()) seen.add(rows.getInt(1));
        });
    expect(16, seen.size());
    reader.rollback();
    expect(true, reader.isValid(20));
  }

  static void runsBatches(Connection writer) throws SQLException {
    PreparedStatement insert = writer.prepareStatement("insert into item values (?)");
    for (int id = 101; id <= 600; id++) {
      insert.setInt(1, id);
      insert.addBatch();
    }
    expect(500, insert.executeBatch().length);

    Statement batch = writer.createStatement();
    batch.addBatch("delete from item where id = 600");
    batch.addBatch("insert into item select generate_series(1001, 102000)");
    expectError("54000", batch::executeBatch);
    expectError(
        "54000",
        () -> batch.executeUpdate("update item set name = ''", Statement.RETURN_GENERATED_KEYS));
    expect("600", value(writer, "select count(*) from item"));
  }

  static void usesLargeObjects(Connection reader, Connection writer) throws SQLException {
    writer.setAutoCommit(false);
    long oid = largeObjects(writer).createLO();
    try (LargeObject object = largeObjects(writer).open(oid)) {
      object.write("stored".getBytes(StandardCharsets.UTF_8));
    }
    writer.commit();

    try (LargeObject object = largeObjects(reader).open(oid, LargeObjectManager.READ)) {
      expect("stored", new String(object.read(object.size()), StandardCharsets.UTF_8));
    }
    expectError("25006", () -> largeObjects(reader).unlink(oid));
    reader.rollback();
    expect("6", value(reader, "select length(lo_get(" + oid + "))"));
  }

  static Connection connect(String portVariable) throws SQLException {
    // In this mode setReadOnly() sends SET SESSION CHARACTERISTICS.
    String url =
        "jdbc:postgresql://%s:%s/%s?readOnlyMode=always"
            .formatted(
                System.getenv("PGHOST"), System.getenv(portVariable), System.getenv("PGDATABASE"));
    return DriverManager.getConnection(url, System.getenv("PGUSER"), System.getenv("PGPASSWORD"));
  }

  static LargeObjectManager largeObjects(Connection connection) throws SQLException {
    return connection.unwrap(PGConnection.class).getLargeObjectAPI();
  }

  static int count(ResultSet rows) throws SQLException {
    int count = 0;
    while (rows.next()) count++;
    return count;
  }

  static String value(Connection connection, String sql) throws SQLException {
    ResultSet rows = connection.createStatement().executeQuery(sql);
    rows.next();
    return rows.getString(1);
  }

  interface Work {
    void run() throws SQLException;
  }

  static void expectError(String sqlstate, Work work) {
    try {
      work.run();
    } catch (SQLException error) {
      if (sqlstate.equals(error.getSQLState())) return;
      throw new AssertionError("expected error " + sqlstate, error);
    }
    throw new AssertionError("expected error " + sqlstate);
  }

  static void expect(Object expected, Object actual) {
    if (!expected.equals(actual)) throw new AssertionError(actual + " is not " + expected);
  }
}
