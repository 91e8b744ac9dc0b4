// A range input and a box for one number. Python reads what is `entered`, and answers with what is `shown`.

const SLOP = 8 // px that a finger moves before its direction counts
const STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10 }

export function render({ model, el }) {
  el.innerHTML = `<label><span></span><input type="text" maxlength="30" autocomplete="off"></label>
    <input type="range"><p class="alert" role="alert"></p>`
  const [label, box, range, alert] = el.querySelectorAll("span, input, p")
  const { stops } = model
  Object.assign(range, { min: 0, max: stops.length - 1, ariaLabel: model.label })
  label.textContent = model.label

  // The handle's place is unknown until Python has read a typed number, so its keys are counted meanwhile.
  let steps = null

  // A box's `defaultValue` is what was last entered or shown, so any other value is still being typed.
  function enter(text) {
    box.defaultValue = text
    model.entered = { turn: model.entered.turn + 1, text }
  }

  function showValue(text) {
    const distances = stops.map((stop) => Math.abs(stop - text))
    box.value = box.defaultValue = range.ariaValueText = text
    box.size = Math.max(text.length, 6)
    range.value = distances.indexOf(Math.min(...distances))
    range.style.setProperty("--filled", `${(100 * range.value) / range.max}%`)
  }

  function showAnswer() {
    const { turn, text, problem } = model.shown
    if (turn !== model.entered.turn) return // the answer to a later entry is on its way
    alert.textContent = problem
    alert.hidden = !problem
    if (problem) alert.scrollIntoView({ block: "nearest" })
    else if (box.value === box.defaultValue) {
      showValue(text)
      if (steps) moveTo(Math.min(Math.max(range.valueAsNumber + steps, 0), range.max))
    }
    steps = null
  }

  function moveTo(stop) {
    steps = null
    showValue(String(stops[stop]))
    enter(box.value)
  }

  // The browser moves the handle as soon as a finger lands. That counts only once it slides sideways or lifts.
  let touch = null
  range.addEventListener("pointerdown", ({ pointerType, x, y }) => {
    touch = pointerType === "mouse" ? null : { x, y, from: range.value }
  })
  range.addEventListener("pointermove", ({ x, y }) => {
    if (touch && Math.abs(x - touch.x) > Math.max(SLOP, Math.abs(y - touch.y))) accept()
  })
  range.addEventListener("pointerup", accept)
  range.addEventListener("pointercancel", () => (touch = null))
  range.addEventListener("input", () => {
    if (!touch) return moveTo(range.value)
    touch.to = range.value
    range.value = touch.from
  })

  function accept() {
    if (touch?.to) moveTo(touch.to)
    touch = null
  }

  range.addEventListener("keydown", (event) => {
    if (steps === null || !(event.key in STEPS)) return
    event.preventDefault()
    steps += STEPS[event.key]
  })
  box.addEventListener("change", () => {
    steps = 0
    enter(box.value)
  })
  model.on("shown", showAnswer)
  showValue(model.shown.text)
  showAnswer()
}
