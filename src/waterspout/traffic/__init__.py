"""The web-traffic counter, an ordinary topology on the public API.

    log files, Kafka --(formats)--> hits --(counting)--> changes of the figures --(results)--> SQLite, reports

`sources` has the spouts, `topology` the bolts and their wiring, and `rules` what the user has said should count.
The classes of these three, `ReadOptions` and `LogTopic` are pickled into stored jobs, so they keep their modules.
`running` and `scratch` are what the command does around a run, and `columns` is the toolbox of all stages.
"""
