"""Budget files and saved sessions in; judgements, comparisons and JUnit files out."""
