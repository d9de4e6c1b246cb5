"""Text table parsing: dialect detection, column classification, row parsing, and pivoting the rows to clips."""
