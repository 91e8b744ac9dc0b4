"""The theory fitted to a runs table: separability, forecasts and plans."""
