// Asks Python to catch up after every input, and fades the results until it says that it has.

const GRACE = 400 // ms before they fade
const AGAIN = 1000 // ms between questions. Panel can leave a message unsent until the next one pushes it out.
const INPUTS = ["entered", "value", "filename", "active"]

export function render({ model, el, view }) {
  let [inputs, answered, fading, asking] = [0, -1, null, null]
  const comm = model.document.roots().find((root) => root._document_changed) // only in a notebook
  const release = comm && holdUntilOpen(comm)

  function mark(stale) {
    view.root.el.style.setProperty("--freshness", stale ? 0.25 : 1)
    el.innerHTML = stale ? `<p class="remark working" role="status">Working… The faded results are out of date.</p>` : ""
  }

  function ask() {
    clearTimeout(asking)
    asking = setTimeout(ask, AGAIN)
    model.send_msg({ inputs })
  }

  function noteInput(event) {
    const isInput = event.sync && (event.msg_data ? !isQuestion(event) : INPUTS.includes(event.attr))
    if (!isInput) return
    fading ??= setTimeout(mark, GRACE, true)
    if (answered === inputs++) queueMicrotask(ask) // after the input itself has been sent
  }

  function stop() {
    for (const timer of [fading, asking]) clearTimeout(timer)
    fading = null
  }

  model.on("msg:custom", (reply) => {
    if (reply.inputs <= answered) return
    release?.()
    stop()
    answered = reply.inputs
    if (answered === inputs) return mark(false)
    fading = setTimeout(mark, GRACE, true)
    ask()
  })
  model.on("remove", stop)
  model.document.on_event("connection_lost", () => (stop(), mark(false), model.document.remove_on_change(noteInput)))
  model.document.on_change(noteInput)
  ask()
}

const isQuestion = (event) => event.msg_data?.data?.inputs !== undefined

// A kernel that is running another cell opens the app's channel only afterwards, and drops what comes earlier.
// Panel would also return every change that came from Python, which a busy kernel takes for new input.
function holdUntilOpen(comm) {
  const send = comm._document_changed.bind(comm)
  let held = []
  comm._document_changed = (event) => {
    if (!event.sync) return
    if (held && !isQuestion(event)) return held.push(event)
    if (held) comm._blocked = false // it waits for a reply to a question that was dropped
    send(event)
  }
  return () => {
    held?.forEach(send)
    held = null
  }
}
