"""SQL over the app's rows, and its results as reports, charts and CSV files."""
