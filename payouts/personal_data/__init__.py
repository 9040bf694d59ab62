"""Finding, exporting and erasing one person's data, and erasing everyone's by age."""
