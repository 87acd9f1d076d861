"""Where a server listens when its connection names no port. Mail that is sent has several, and is not here."""

USUAL_PORTS = {
    "postgresql": 5432,
    "mariadb": 3306,
    "sftp": 22,
    "ftp": 21,
    "ftps": 21,
    "imap": 143,
    "imaps": 993,
    "pop3": 110,
    "pop3s": 995,
    "http": 80,
    "https": 443,
}
IMPLICIT_FTPS_PORT = 990
