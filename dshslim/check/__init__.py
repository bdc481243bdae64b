"""Would DSH take this log, what would the model see, and is it the same session as another?"""
