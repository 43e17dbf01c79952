"""Settings, records, errors and text helpers, which every other part may use."""
