"""Sends the same 50 tuples through each of the nine groupings, and prints how many each of two tasks got."""

from waterspout import Bolt, Spout, Topology


class Numbers(Spout):
    outputs = {"default": ("number", "colour"), "picked": ("number", "colour")}

    def next_tuple(self):
        number = self.state.get("sent", 0)
        if number == 50:
            self.done()
            return
        colour = ("red", "green", "blue", "black", "white")[number % 5]
        self.emit(number, colour)
        self.emit(number, colour, stream="picked", to=self.context.tasks_of("direct")[1])
        self.state["sent"] = number + 1


class Receive(Bolt):
    outputs = ("grouping", "task_index", "count")

    def execute(self, tup):
        self.state["count"] = self.state.get("count", 0) + 1

    def finish(self):
        self.emit(self.context.component, self.context.task_index, self.state.get("count", 0))


class Report(Bolt):
    def execute(self, tup):
        self.state.setdefault(tup.grouping, [0, 0])[tup.task_index] = tup.count

    def finish(self):
        for grouping, counts in sorted(self.state.items()):
            print(grouping, *counts)


def first_ten_apart(tup, tasks):
    return tasks[0] if tup.number < 10 else tasks[1]


topology = Topology("groupings")
topology.spout("numbers", Numbers())
report = topology.bolt("report", Report())


def receivers(name):
    report.global_(name)
    return topology.bolt(name, Receive(), parallelism=2)


receivers("shuffle").shuffle("numbers")  # Evenly.
receivers("fields").fields("numbers", "colour")  # A colour always goes to the same task.
receivers("all").all("numbers")  # A copy to each.
receivers("global").global_("numbers")  # Everything to the first.
receivers("none").none("numbers")  # The engine's choice, which is to shuffle.
receivers("direct").direct("numbers", stream="picked")  # The sender's choice.
receivers("local_or_shuffle").local_or_shuffle("numbers")  # Within the sender's worker, if it can.
receivers("partial_key").partial_key("numbers", "colour")  # A colour goes to the less used of two tasks.
receivers("custom").custom("numbers", first_ten_apart)

if __name__ == "__main__":
    topology.run()
