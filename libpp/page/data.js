/*
 * The page's data: the JSON in <script id="data" type="application/json">, as write_html.c and its
 * neighbours write it. This file holds types alone.
 *
 * Long lists are stored by column: arrays of equal length, in which an index is an id.
 *
 *	functions  <-  frames  <-  events[].stacks  <-  events[].slices  ->  time
 *
 * All events share one table of functions and one forest of frames, whose roots are programs. A
 * stack is the frame at which it ends, so its weight is that frame's own ("self") weight. A slice is
 * the part of a stack's weight that fell in one bucket of time.
 *
 * Times are nanoseconds since Time.origin. Every string may hold anything, and is only ever text.
 */

/**
 * @typedef {object} PageData
 * @property {number} version
 * @property {string} title What was profiled: the heaviest programs.
 * @property {[string, string][]} about Labels and values: host, CPU, window, profile spec...
 * @property {string[]} notices Losses, truncated stacks and what was summarised, as sentences. Tabs
 *   set off the parts of one.
 * @property {Finding[]} findings
 * @property {string[]} images Paths.
 * @property {Functions} functions
 * @property {Frames} frames
 * @property {ProfileEvent[]} events Those with selected counts. Empty if there are only tables.
 * @property {Time | null} time Null in a comparison.
 * @property {Source[]} sources
 * @property {View[]} views
 * @property {Comparison | null} comparison If set, there is one event, and it is the new side's.
 * @property {Lanes | null} lanes Null without spans and counters, in a comparison and for a fleet.
 */

/**
 * "program" is a root: an application, or a group of --group-by. "named" is code known by name
 * alone, such as a device's kernel, and its image says whose it is. "truncated" is no code: it
 * stands for callers that were not found.
 * @typedef {"program" | "user" | "library" | "kernel" | "jit" | "named" | "unknown" | "truncated"} Kind
 */

/**
 * @typedef {object} Functions
 * @property {string[]} name Two functions may have the same.
 * @property {number[]} image Index in PageData.images.
 * @property {number[]} kind Index in kinds.
 * @property {Kind[]} kinds
 * @property {number[]} inlined The ids of those that stand for inlined copies (--inlines).
 */

/**
 * Parents come before their children, and no two children of a frame have the same function.
 * @typedef {object} Frames
 * @property {number[]} up The parent of frame i is i - up[i]. A root has 0.
 * @property {number[]} fn Index in PageData.functions.
 */

/**
 * @typedef {object} ProfileEvent
 * @property {string} name Unique in the page.
 * @property {string} description
 * @property {string} unit Of weights: "ns", "bytes", "events", "cycles"...
 * @property {boolean} detail One of many: keep it out of the way.
 * @property {boolean} mean Its weight for each sample matters, as with a latency.
 * @property {boolean} net A level, such as live bytes. It has no samples and no slices.
 * @property {number} samples The sum over its stacks.
 * @property {number} weight Likewise.
 * @property {number} lost Samples that were taken and never stored.
 * @property {number} lost_of_any Likewise, where it is not known of which event.
 * @property {number} truncated The weight of the stacks that stop short of their root.
 * @property {boolean} callers Whether any stack has more than a program and a function.
 * @property {Stacks} stacks
 * @property {number[] | null} load Its weight in each bucket of Time. Null if it has no slices.
 * @property {Slices | null} slices Null for a net event, and in a comparison.
 */

/**
 * No frame comes twice.
 * @typedef {object} Stacks
 * @property {number[]} frame Index in PageData.frames.
 * @property {number[]} samples
 * @property {number[]} weight
 */

/**
 * Bucket b has the slices from first[b] up to first[b + 1]. A stack's slices add up to the stack.
 * @typedef {object} Slices
 * @property {number[]} first One longer than the buckets.
 * @property {number[]} stack Index in the event's stacks.
 * @property {number[]} samples
 * @property {number[]} weight
 */

/**
 * Buckets are stored windows, or runs of them. They are in order and do not overlap, but differ in
 * length and may have gaps between them: draw load[b] / (end[b] - start[b]).
 * @typedef {object} Time
 * @property {number} origin Milliseconds since 1970.
 * @property {number[]} start
 * @property {number[]} end
 * @property {boolean} summarised Windows were joined to bound the page's size.
 */

/**
 * One answer for the top of the page. It leads to a view, or else to a function of an event.
 * @typedef {object} Finding
 * @property {string} title "Hottest function", "Longest wait"...
 * @property {string} subject A function, a kernel...
 * @property {string} context Where, or "".
 * @property {number} value
 * @property {string} unit
 * @property {number} count Of how many the value is the sum; 0 if that is not known.
 * @property {string} counted What those are, in the plural: "calls".
 * @property {number | null} share In percent.
 * @property {number | null} view Index in PageData.views.
 * @property {number | null} row Index in that view's rows, if the page has it.
 * @property {number | null} event Index in PageData.events.
 * @property {number | null} fn Index in PageData.functions.
 */

/**
 * The lines of one file at which one function has weight of its own, with those around them. A
 * function has several if code was inlined from other files: its own file comes first.
 * @typedef {object} Source
 * @property {number} fn Index in PageData.functions.
 * @property {string} file
 * @property {string | null} problem Why it may not be what was built: a clause.
 * @property {number[]} line Numbers, rising, with gaps.
 * @property {string[]} text By line.
 * @property {{event: number, weight: number[]}[]} weights By line, over the whole time.
 */

/**
 * Besides measures ("ns", "bytes", "%"...), a unit may be "", "path", "address" (its cells are
 * strings) or "timestamp" (its cells are times).
 * @typedef {object} Column
 * @property {string} name
 * @property {"number" | "text" | "site"} type
 * @property {string} unit
 */

/**
 * A site is a stack as labels, innermost first, with the id of the innermost function if the page
 * has it. Null is a cell without a value.
 * @typedef {{stack: string[], fn: number | null}} Site
 * @typedef {number | string | Site | null} Cell
 */

/**
 * A feature's view, or a table of a feature that has no view here. It covers the whole time.
 * @typedef {object} View
 * @property {string} name As for --view.
 * @property {string} feature Whose it is, or "" for a table.
 * @property {string} description
 * @property {string[]} notes
 * @property {Column[]} columns
 * @property {number | null} subject The column that its finding is named after.
 * @property {Cell[][]} rows The first of them.
 * @property {number} total How many rows it has in all.
 */

/**
 * What differs beyond sampling noise, by id: 1 if its share does, 2 if its weight does, 3 if both.
 * @typedef {object} Marks
 * @property {number[]} id
 * @property {number[]} mark
 */

/**
 * @typedef {object} Comparison
 * @property {[string, string]} names The profile specs of the old side and the new.
 * @property {number} scale Multiplies an old weight to set it against a new one.
 * @property {boolean} perSecond The scale makes up for different lengths. Else it is 1.
 * @property {ProfileEvent} old Over the same frames as the new side, which is events[0].
 * @property {number} mark Of the totals.
 * @property {Marks} frames Judged by their weight with that of their callees.
 * @property {Marks} functions Judged by their own weight, in any program.
 */

/**
 * Spans and counters, of any feature. Their times may lie outside Time's buckets, and before 0.
 * Whatever is summarised or left out is also said in PageData.notices.
 * @typedef {object} Lanes
 * @property {number} start Of all that is here.
 * @property {number} end Likewise. It may equal start.
 * @property {string[]} texts Names and details. The first is "".
 * @property {Lane[]} lanes In the order to show them: by process, its queues, then each thread's.
 * @property {Spans} spans
 * @property {Links} links
 * @property {Counter[]} counters
 * @property {number} total How many spans there were before any were joined or left out.
 * @property {boolean} summarised Some spans or levels were joined.
 * @property {number} omitted How many lanes were left out: the least busy.
 */

/**
 * "states" is what a thread did, "spans" are its calls or markers, and "queue" is a device's work
 * for a process. Row r has the spans from rows[r] up to rows[r + 1], which are in order of time and
 * do not overlap. A span that is nested in another is on the next row.
 * @typedef {object} Lane
 * @property {"states" | "spans" | "queue"} kind
 * @property {number} pid
 * @property {number} tid 0 for a queue.
 * @property {string} process Its name, or "".
 * @property {string} thread Its name, or "".
 * @property {string} title As its table's roles name it; "" for states.
 * @property {number[]} rows One longer than its rows, of which it has from 1 to 32.
 */

/**
 * At most 100,000. One whose count is over 1 stands for short neighbours that were joined. It has
 * the state in which they spent most time, and the name of the longest in that state.
 * @typedef {object} Spans
 * @property {number[]} start
 * @property {number[]} length 0 for an instant.
 * @property {number[]} name Index in Lanes.texts.
 * @property {number[]} state 1 running, 2 runnable, 3 blocked; 0 on other lanes than "states".
 * @property {number[]} count
 * @property {number[]} busy The part of its length in which it ran. Less any gaps, if joined.
 * @property {number[]} detail Index in Lanes.texts: lines of "field: value".
 */

/**
 * A launch leads from a call to the work that it queued, and a wake-up from one thread's run to
 * another's: to a span that has a state. They are in order of "to", in which no span comes twice.
 * None leads to a joined span.
 * @typedef {object} Links
 * @property {number[]} from Index in Lanes.spans.
 * @property {number[]} to Likewise. The link ends at this span's start.
 * @property {number[]} time When it leaves "from".
 */

/**
 * A level, which holds from each time until the next. Levels that were joined have their highest.
 * @typedef {object} Counter
 * @property {string} name
 * @property {string} unit
 * @property {number[]} time Rising.
 * @property {number[]} value
 */
