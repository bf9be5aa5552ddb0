/* The addresses of Arm's MPS2 board, with the sizes of a small part unless --defsym gives others. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = DEFINED(flash_size) ? flash_size : 256K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = DEFINED(ram_size) ? ram_size : 32K
}

ENTRY(board_reset)
SECTIONS {
  .text : {
    LONG(stack_top)
    KEEP(*(.vectors))
    *(.text* .rodata*)
  } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : ALIGN(8) { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
  .bss : ALIGN(8) { bss_start = .; *(.bss* COMMON) . = ALIGN(8); bss_end = .; } > RAM
  data_image = LOADADDR(.data);
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
