"""Getting files in and out, once and whole: servers, mailboxes, watched folders and documents."""
