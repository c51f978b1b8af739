"""Programs that show how to use Kiln."""
