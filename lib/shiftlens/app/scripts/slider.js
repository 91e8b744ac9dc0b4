// A range input and a box for one number. Python reads what is `entered`, and answers with what is `shown`.

export function render({ model, el }) {
  el.innerHTML = `<label><span></span><input type="text" maxlength="30" autocomplete="off"></label>
    <input type="range"><p class="alert" role="alert"></p>`
  const [label, box, range, alert] = el.querySelectorAll("span, input, p")
  const toPosition = model.logarithmic ? Math.log10 : Number
  const toValue = model.logarithmic ? (position) => 10 ** position : Number
  const [min, max] = model.travel.map(toPosition)
  const steps = model.logarithmic ? 200 : Math.round(100 * (max - min))
  Object.assign(range, { min: 0, max: steps, ariaLabel: model.label })
  label.textContent = model.label

  const textAtHandle = () => String(Number(toValue(min + ((max - min) * range.value) / steps).toPrecision(3)))
  const enter = (text) => (model.entered = { turn: model.entered.turn + 1, text })

  function showValue(text) {
    box.value = range.ariaValueText = text
    box.size = Math.max(text.length, 6)
    if (text !== textAtHandle()) range.value = (steps * (Math.max(toPosition(text), min) - min)) / (max - min)
    range.style.setProperty("--filled", `${(100 * range.value) / steps}%`)
  }

  function showAnswer() {
    const { turn, text, problem } = model.shown
    if (turn !== model.entered.turn) return // the answer to a later entry is on its way
    alert.textContent = problem
    alert.hidden = !problem
    if (!problem) showValue(text)
  }

  range.addEventListener("input", () => {
    showValue(textAtHandle())
    enter(box.value)
  })
  box.addEventListener("change", () => enter(box.value))
  model.on("shown", showAnswer)
  showValue(model.shown.text)
  showAnswer()
}
