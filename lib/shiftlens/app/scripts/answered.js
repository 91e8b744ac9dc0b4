// Asks Python to catch up after every input, and fades the results until it says that it has.

const GRACE = 400 // ms before they fade
const AGAIN = 1000 // ms between questions. Panel can leave a message unsent until the next one pushes it out.
const INPUTS = ["entered", "value", "filename", "active"]
const WORKING = "Working… The faded results are out of date."
const WAITING = `${WORKING} If they stay so while the kernel is idle, run this cell again.`
const ELSEWHERE = "The faded results are out of date, as another view of this cell is in use."

export function render({ model, el, view }) {
  let [inputs, answered, fading, asking] = [0, -1, null, null]
  const comm = model.document.roots().find((root) => root._document_changed) // only in a notebook
  const release = comm && holdUntilOpen(comm)
  const [drawing, waiting] = [Math.random(), comm ? WAITING : WORKING]

  function mark(why) {
    view.root.el.style.setProperty("--freshness", why ? 0.25 : 1)
    el.innerHTML = why ? `<p class="remark working" role="status">${why}</p>` : ""
  }

  function ask() {
    clearTimeout(asking)
    asking = setTimeout(ask, AGAIN)
    model.send_msg({ inputs, drawing })
  }

  function noteInput(event) {
    const isInput = event.sync && (event.msg_data ? !isQuestion(event) : INPUTS.includes(event.attr))
    if (!isInput) return
    fading ??= setTimeout(mark, GRACE, waiting)
    if (answered === inputs++) queueMicrotask(ask) // after the input itself has been sent
  }

  function stop() {
    for (const timer of [fading, asking]) clearTimeout(timer)
    fading = null
  }

  model.on("msg:custom", (reply) => {
    if (reply.drawing !== drawing) return mark(ELSEWHERE)
    if (reply.inputs <= answered) return
    release?.()
    stop()
    answered = reply.inputs
    if (answered === inputs) return mark()
    fading = setTimeout(mark, GRACE, waiting)
    ask()
  })
  model.on("remove", stop)
  if (comm) model.on("remove", () => forget(comm))
  model.document.on_event("connection_lost", () => (stop(), mark(), model.document.remove_on_change(noteInput)))
  model.document.on_change(noteInput)
  ask()
}

const isQuestion = (event) => event.msg_data?.data?.inputs !== undefined
const isStillDrawn = (event) => (event.model ?? event.msg_data.origin).document

// A closed notebook's channel is dead, and Panel would use it again when the notebook is reopened.
function forget(comm) {
  delete PyViz.comms[comm.client_comm_id]
}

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
    held?.filter(isStillDrawn).forEach(send)
    held = null
  }
}
