"""From a user's file to linalg generics."""
