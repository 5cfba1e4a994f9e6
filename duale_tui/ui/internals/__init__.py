"""The only code that uses Textual's private names, as a test checks. Read it first when Textual is upgraded."""
