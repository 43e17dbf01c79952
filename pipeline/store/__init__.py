"""A store: each run's ledger, which is the record of truth, and the Parquet tables derived from it."""
