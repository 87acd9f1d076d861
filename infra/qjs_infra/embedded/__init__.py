"""PostgreSQL and RabbitMQ, installed and run by qjs itself."""
