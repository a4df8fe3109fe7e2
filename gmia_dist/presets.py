"""The names that users choose among. Light to import, since `--help` lists them."""

PRESETS = {  # the built-in ones, each with its front end
    "speech": "gmia_dist.frontends.speech.preset:Speech",
    "speech-neural": "gmia_dist.frontends.speech.neural:NeuralSpeech",
    "speech-paper": "gmia_dist.frontends.speech.paper:PaperSpeech",
    "faces": "gmia_dist.frontends.faces.preset:Faces",
    "faces-paper": "gmia_dist.frontends.faces.paper:PaperFaces",
    "photos": "gmia_dist.frontends.faces.photos:Photos",
    "vectors": "gmia_dist.frontends.vectors:Vectors",
}
ENTRY_POINTS = "gmia_dist.presets"  # the group under which other packages add theirs
DEFAULT_PRESETS = {"audio": "speech", "image": "faces", "vectors": "vectors"}
UNSUITED = "unsuited"  # an array of the background model of `faces`, where `photos` would do better
PROTOCOLS = ("folds", "alternate", "leave-one-out", "none")
FORGETTABLE = (  # what a store remembers
    *("exclude", "label-pattern", "labels", "trials"),
    *("settings", "probes", "added", "removed"),
)
