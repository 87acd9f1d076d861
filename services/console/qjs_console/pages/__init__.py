"""The pages. They only read: each button calls the API, so permissions, checks and the audit trail exist once."""
