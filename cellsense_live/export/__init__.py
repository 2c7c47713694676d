"""Export of tables, exchange formats and the HTML report."""
