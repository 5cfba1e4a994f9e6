"""The main screen, and what coordinates its regions: the stage, the keys' gate, the bars and the actions on a Task."""
