"""Batch documents: from open tasks, through Word templates, to filed and printed PDFs."""
