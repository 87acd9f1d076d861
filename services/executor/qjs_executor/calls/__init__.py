"""What a step may ask of the database, through its executor. A call may be carried out twice, so each is idempotent."""
