"""What every package needs: errors, limits, users' files, progress and fixed addresses."""
