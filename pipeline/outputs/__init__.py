"""What people read: the digest, the coverage report, exports, views and terminal text."""
