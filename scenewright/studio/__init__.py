"""The studio: a local web application in which an image follows the edits of its layout."""
