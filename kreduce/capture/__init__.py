"""Cases from other tools' files."""
