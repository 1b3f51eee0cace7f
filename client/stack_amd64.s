//go:build gc && !purego

#include "go_asm.h"
#include "textflag.h"

// A frame pointer points at the caller's, and the return address lies above that. The walk
// ends at one that does not lead further up this goroutine's stack, as in a call from C.

// func returnAddresses(addresses *[stackDepth]uintptr) int
TEXT ·returnAddresses(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ addresses+0(FP), DI
	MOVQ (TLS), DX // the goroutine, which begins with the bounds of its stack
	MOVQ 8(DX), DX
	SUBQ $16, DX   // the highest that a frame pointer can be
	MOVQ SP, CX    // and it must be above this
	MOVQ BP, SI
	XORQ AX, AX

next:
	CMPQ SI, CX
	JLS  done
	CMPQ SI, DX
	JHI  done
	MOVQ 8(SI), BX
	MOVQ BX, (DI)(AX*8)
	MOVQ SI, CX
	MOVQ (SI), SI
	INCQ AX
	CMPQ AX, $const_stackDepth
	JLT  next

done:
	MOVQ AX, ret+8(FP)
	RET

// func goroutineAddress() uintptr
TEXT ·goroutineAddress(SB), NOSPLIT, $0-8
	MOVQ (TLS), AX
	MOVQ AX, ret+0(FP)
	RET
