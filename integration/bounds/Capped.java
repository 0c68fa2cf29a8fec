import java.sql.DriverManager;
import java.sql.SQLException;

/** Runs one query under setMaxRows, prints how it ended, and stays until its input closes. */
public class Capped {
  public static void main(String[] arguments) throws Exception {
    try (var connection = DriverManager.getConnection(arguments[0]);
        var statement = connection.createStatement()) {
      statement.setMaxRows(Integer.parseInt(arguments[1]));
      try (var result = statement.executeQuery(arguments[2])) {
        int rows = 0;
        while (result.next()) rows++;
        System.out.println("rows " + rows);
      } catch (SQLException error) {
        System.out.println("error " + error.getSQLState());
      }
      System.in.read();
    }
  }
}
