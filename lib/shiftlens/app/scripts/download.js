// Each press asks Python for the file, so it is never an earlier one.

export function render({ model }) {
  const button = document.createElement("button")
  button.textContent = model.label
  button.addEventListener("click", () => model.send_msg({}))
  model.on("msg:custom", ({ name, text }) => {
    const link = document.createElement("a")
    link.href = URL.createObjectURL(new Blob([text]))
    link.download = name
    link.click()
    URL.revokeObjectURL(link.href)
  })
  return button
}
