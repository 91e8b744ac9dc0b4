// A table of boxes, a row for each group. Python lays it out in `shown`, and reads what is `entered`.

export function render({ model, el }) {
  const boxesOf = (row) => [...row.querySelectorAll("input")]
  const rows = () => [...el.querySelectorAll("tr:has(input)")]
  const add = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties))

  function layOut() {
    const { version, columns, groups } = model.shown
    const cells = (model.entered.version === version ? model.entered : model.shown).cells
    el.replaceChildren()
    const table = add(el, "table", { hidden: !groups.length })
    const head = table.createTHead().insertRow()
    for (const title of ["Group", ...columns.map((column) => column.title)]) add(head, "th", { textContent: title })
    const body = table.createTBody()
    groups.forEach(({ name, heading, label }, place) => {
      if (heading && heading !== groups[place - 1]?.heading) {
        add(body.insertRow(), "th", { textContent: heading, colSpan: columns.length + 1, className: "heading" })
      }
      const row = body.insertRow()
      add(row, "th", { textContent: label, scope: "row" })
      columns.forEach(({ title, blank }, column) => {
        const box = { type: "text", value: cells[place][column], placeholder: blank, maxLength: 30 }
        fit(add(row.insertCell(), "input", { ...box, ariaLabel: `${title}, ${name}` }))
      })
    })
  }

  function fit(box) {
    box.style.width = `${Math.max(box.value.length, 4) + 2}ch`
  }

  function enter() {
    rows().flatMap(boxesOf).forEach(fit)
    const cells = rows().map((row) => boxesOf(row).map((box) => box.value))
    model.entered = { version: model.shown.version, cells }
  }

  // Cells copied from a spreadsheet fill the boxes to the right and below.
  function paste(event) {
    const lines = event.clipboardData.getData("text").replace(/\r?\n$/, "").split(/\r?\n/)
    if (lines.length === 1 && !lines[0].includes("\t")) return
    event.preventDefault()
    const row = event.target.closest("tr")
    const [below, left] = [rows().slice(rows().indexOf(row)), boxesOf(row).indexOf(event.target)]
    const block = lines.map((line) => line.split("\t"))
    const fits = block.length <= below.length && block.every((line) => left + line.length <= boxesOf(row).length)
    if (!fits) return alert(`These ${block.length} × ${block[0].length} cells do not fit here. Copy the numbers alone.`)
    block.forEach((line, down) => line.forEach((text, across) => (boxesOf(below[down])[left + across].value = text)))
    enter()
  }

  el.addEventListener("change", enter)
  el.addEventListener("paste", paste)
  model.on("shown", layOut)
  layOut()
}
