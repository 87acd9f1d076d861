"""FoxPro expressions: `syntax` reads them, and `compiler` turns them into SQL for PostgreSQL."""
