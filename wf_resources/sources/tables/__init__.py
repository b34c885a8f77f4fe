"""Files that hold rows: CSV, workbooks and Parquet."""
